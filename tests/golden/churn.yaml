description: Devices that fail or leave, with checkpoints
seeds: [1, 2]
pools:
  cpu: {tier: fog, count: 2, cores: 12, memory: 16, speed: 0.8, churn: {kind: leave, up: 300, down: 60}}
  t4:  {count: 2, cores: 16, memory: 24, gpus: 2, gpu_type: T4, churn: [{up: 500, down: 40, shape: 0.7}, {at: 900, devices: 1}]}
  big: {cores: 32, memory: 48, gpus: 4, gpu_type: V100, gpu_memory: 32, speed: 1.5}
workloads:
  jobs: {source: table, path: jobs.csv, checkpoint: 20}
policies:
  user-request: {scheduler: user-request}
  easy-backfill: {scheduler: easy-backfill}
