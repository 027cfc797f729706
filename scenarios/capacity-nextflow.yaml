description: For `continuum capacity`, the tasks of a real Nextflow run, overlaid to fill ten nodes
seeds: [1, 2, 3, 4, 5]
time: {train: 0.3, warmup: 1 h, measure: 1 d, drain: 3 d, batch: 6 h}

pools:
  nodes: {count: 10, cores: 16, memory: 96 GB}

workloads:
  tasks: {source: nextflow, path: $CONTINUUM_DATA/nextflow/trace_eager.csv.gz, load: 0.6}

policies:
  requests:       {scheduler: user-request}
  overcommit-1.2: {scheduler: {name: fixed-overcommit, factor: 1.2}}
  overcommit-1.5: {scheduler: {name: fixed-overcommit, factor: 1.5}}
  spread-1.5:     {scheduler: {name: greedy, size: {name: fixed-overcommit, factor: 1.5}, place: spread}}
  spread-2:       {scheduler: {name: greedy, size: {name: fixed-overcommit, factor: 2}, place: spread}}
  forecast:       {scheduler: {name: forecast-driven, risk: 0.01}, predictor: history}
baseline: requests
