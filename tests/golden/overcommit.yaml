description: Overcommitted memory and cards
decisions: true
pools:
  cpu: {tier: fog, count: 2, cores: 12, memory: 16, overcommit: 3}
  t4:  {count: 2, cores: 16, memory: 24, gpus: 2, gpu_type: T4, overcommit: 2}
  big: {cores: 16, memory: 16, overcommit: 2, gpus: 4, gpu_type: V100, gpu_memory: 32, speed: 1.5}
workloads:
  jobs: {source: table, path: jobs.csv}
policies:
  user-request: {scheduler: user-request}
  best-fit: {scheduler: best-fit}
  easy-backfill: {scheduler: easy-backfill}
