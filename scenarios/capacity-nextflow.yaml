description: For `continuum capacity`, tasks of a real Nextflow run, overlaid to fill 12 nodes
seeds: [1, 2, 3, 4]
time: {train: 0.3, warmup: 1 h, measure: 6 h, drain: 1 d, batch: 2 h}

pools:
  nodes: {count: 12, cores: 32, memory: 128 GB}

workloads:
  tasks: {source: nextflow, path: $CONTINUUM_DATA/nextflow/trace_eager.csv.gz, load: 0.8}

policies:
  requests:       {scheduler: user-request}
  overcommit-1.2: {scheduler: {name: fixed-overcommit, factor: 1.2}}
  overcommit-1.5: {scheduler: {name: fixed-overcommit, factor: 1.5}}
  overcommit-2:   {scheduler: {name: fixed-overcommit, factor: 2}}
  forecast:       {scheduler: {name: forecast-driven, risk: 0.01}, predictor: history}
baseline: requests
