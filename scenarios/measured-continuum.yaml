description: The demo's question on measured use alone, with real workflow tasks, VMs and Pi owners
seeds: [1, 2, 3, 4, 5]
time: {train: 0.3, warmup: 2 h, measure: 2 d, drain: 1 d, batch: 1 h}  # the pipeline's trace takes two days

recordings:
  pi: {source: raspberry-pi}

pools:
  cloud: {tier: cloud, count: 16, cores: 64, memory: 512 GB}
  fog:   {tier: fog, count: 10, cores: 16, memory: 64 GB, speed: 0.8}
  pis:   {tier: edge, preset: raspberry-pi-4, count: 4, owner_load: pi}

links:
  - {between: [pis, fog], latency: 0.5 ms, bandwidth: 900 Mbit/s}
  - {between: [fog, cloud], latency: 18 ms, bandwidth: 800 Mbit/s}

# Every job's use, run time and request is measured. The devices, loads, inputs and deadline are round figures.
workloads:
  vms: {source: bitbrains, count: 100, pools: cloud}
  pipeline: {source: nextflow, path: $CONTINUUM_DATA/nextflow/trace_eager.csv.gz, pools: [cloud, fog], load: 0.3}
  short:
    {source: nextflow, path: $CONTINUUM_DATA/nextflow/trace_iwd.csv.gz, pools: [pis, fog], load: 0.02,
     origin: pis, input: 10 MB, deadline: 5 min}

policies:
  requests: {scheduler: user-request}
  matching: {scheduler: {name: c3-match, quantile: 0.8}, predictor: utilml}
  unaided:  {scheduler: &forecast {name: forecast-driven, risk: 0.01, weights: {cost: 1}}}
  forecast: {scheduler: *forecast, predictor: {name: gradient-boosting, refit_share: null}, forecaster: rump}
baseline: requests
