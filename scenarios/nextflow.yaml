description: Four real Nextflow runs under hard limits, each on four nodes of its own
enforcement: strict
time: {train: 0.3, batch: 1 min}

pools:
  nodes: {count: 4, cores: 32, memory: 128 GB}

workloads:
  tasks: {source: nextflow, path: $CONTINUUM_DATA/nextflow/trace_eager.csv.gz}

policies:
  requests: {scheduler: user-request}
  rule:     {scheduler: predicted-size, predictor: past-peak}
  history:  {scheduler: {name: forecast-driven, risk: 0.01}, predictor: history}
  boosting: {scheduler: {name: forecast-driven, risk: 0.01}, predictor: gradient-boosting}
baseline: requests

sweep:
  workloads.tasks.path:
    - $CONTINUUM_DATA/nextflow/trace_eager.csv.gz
    - $CONTINUUM_DATA/nextflow/trace_iwd.csv.gz
    - $CONTINUUM_DATA/nextflow/trace_mag.csv.gz
    - $CONTINUUM_DATA/nextflow/trace_methylseq.csv.gz
