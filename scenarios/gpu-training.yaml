description: Training jobs on two types of GPU, where type, locality and size decide how fast a job runs
seeds: [1, 2, 3, 4, 5]
time: {train: 2 d, batch: 1 h}

pools:
  t4:   {count: 8, cores: 48, memory: 192 GB, gpus: 4, gpu_type: T4}
  v100: {count: 8, cores: 48, memory: 192 GB, gpus: 4, gpu_type: V100}

workloads:
  training:
    source: synthetic-training
    days: 4
    rate: 8 / h
    elastic: true
    overheads: {start: 30 s, save: 15 s, restore: 15 s}
    profiles: {measured_on: V100, draw: true}  # from the assumed table. Give your own as `path`

policies:
  first-fit: {scheduler: user-request}
  fastest:   {scheduler: fastest-gpus}
  tiresias:  {scheduler: {name: greedy, order: tiresias, place: fastest-gpus}}
  gavel:     {scheduler: gavel}
  optimus:   {scheduler: optimus, predictor: history}
  forecast:  {scheduler: forecast-driven, predictor: history}
baseline: first-fit
