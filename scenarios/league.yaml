description: forecast-driven at its defaults against the requests and EASY, on eleven real workloads
seeds: [1, 2, 3]

pools: {machine: {cores: 100, memory: 100 GB}}
workloads: {jobs: {source: swf, path: $CONTINUUM_DATA/validate-kth-easy/KTH-SP2.swf.gz, processors: requested}}

policies:
  requests: {scheduler: user-request}
  easy:     {scheduler: easy-backfill}  # on the requested times
  history:  {scheduler: forecast-driven, predictor: history}
  boosting: {scheduler: forecast-driven, predictor: {name: gradient-boosting, refit_share: null}}
baseline: requests

# Each point is a cluster and its workload. Seeds matter only where there is a `load`.
sweep:
  points:
    kth:
      time: {train: 0.3, batch: 1 h}
    lanl:
      time: {train: 0.3, warmup: 1 d, measure: 14 d, drain: 2 d, batch: 6 h}
      pools: &lanl {cm5: {count: 8, cores: 512, memory: 4 GB}}
      load_pools: *lanl
      workloads: {jobs: {source: swf, load: 0.9}}
    philly:
      time: {train: 0.3, warmup: 1 d, measure: 7 d, drain: 7 d, batch: 6 h}
      pools: &philly {servers: {count: 32, cores: 24, memory: 512 GB, gpus: 8}}
      load_pools: *philly
      workloads: {jobs: {source: philly, load: 0.9}}
    opendc:
      time: {train: 0.3, batch: 1 h}
      pools: {lisa: {count: 90, cores: 16, memory: 128 GB}}
      workloads: {jobs: {source: opendc}}
    eager: &nextflow
      time: {train: 0.3, batch: 1 min}
      enforcement: strict
      pools: {nodes: {count: 4, cores: 32, memory: 128 GB}}
      workloads: {jobs: {source: nextflow, path: $CONTINUUM_DATA/nextflow/trace_eager.csv.gz}}
    iwd: {<<: *nextflow, workloads: {jobs: {source: nextflow, path: $CONTINUUM_DATA/nextflow/trace_iwd.csv.gz}}}
    mag: {<<: *nextflow, workloads: {jobs: {source: nextflow, path: $CONTINUUM_DATA/nextflow/trace_mag.csv.gz}}}
    methylseq: {<<: *nextflow, workloads: {jobs: {source: nextflow, path: $CONTINUUM_DATA/nextflow/trace_methylseq.csv.gz}}}
    alibaba-2020:
      time: {train: 0.3, warmup: 1 h, measure: 4 h, drain: 2 h, batch: 15 min}
      pools: &alibaba-2020 {cloud: {preset: alibaba-2020, count: 150}}
      load_pools: *alibaba-2020
      workloads: {jobs: {source: alibaba-2020, load: 0.9}}
    alibaba-2023:
      time: {train: 0.3, warmup: 6 h, measure: 24 h, drain: 12 h, batch: 6 h}
      pools: &alibaba-2023 {cloud: {source: alibaba-2023, count: 40}}
      load_pools: *alibaba-2023
      workloads: {jobs: {source: alibaba-2023, load: 0.9}}
    link:
      time: {train: 0.3, batch: 10 min}
      pools:
        lab:   {tier: fog, count: 4, cores: 32, memory: 128 GB}
        cloud: {count: 16, cores: 32, memory: 128 GB, speed: 1.5}
      links: [{between: [lab, cloud], bandwidth: 1 Gbit/s, latency: 10 ms}]
      workloads: {jobs: {source: nextflow, path: $CONTINUUM_DATA/nextflow/trace_iwd.csv.gz, origin: lab, input: 200 MB}}
