description: Every order, on gangs, shares and jobs of two tasks
pools:
  cpu: {tier: fog, count: 2, cores: 12, memory: 16, speed: 0.8}
  t4:  {count: 2, cores: 16, memory: 24, gpus: 2, gpu_type: T4}
  big: {cores: 32, memory: 48, gpus: 4, gpu_type: V100, gpu_memory: 32, speed: 1.5}
workloads:
  jobs: {source: table, path: jobs.csv}
policies:
  user-request: {scheduler: user-request}
  fifo: {scheduler: fifo}
  easy-backfill: {scheduler: easy-backfill}
  smallest-first: {scheduler: smallest-first}
  shortest-first: {scheduler: shortest-first}
  drf: {scheduler: drf}
