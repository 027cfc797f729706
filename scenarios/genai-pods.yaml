description: Sharing GPUs among the pods of Alibaba's image service, which each request a whole one
time: {train: 0.3}

pools:
  gpus: {count: 34, cores: 8, memory: 64 GB, gpus: 1, gpu_memory: 80 GB}
links:  # all moves share it
  - {between: [gpus, gpus], bandwidth: 25 Gbit/s}

workloads:  # loading a model takes 22 s
  pods: {source: alibaba-genai-pods, overheads: {start: 22 s, save: 1 s, restore: 1 s}}

policies:
  requests: {scheduler: user-request}
  half:     {scheduler: {name: fixed-overcommit, factor: 2, resources: gpu}}
  peak:     {scheduler: &following {name: forecast-driven, resize: true, migrate: true}, forecaster: recent-peak}
  boosting: {scheduler: *following, forecaster: gradient-boosting}
baseline: requests

sweep:
  pools.gpus.gpu_memory: [80 GB, 48 GB]
  pools.gpus.count: [34, 66]
