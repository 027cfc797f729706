description: Inputs over shared links, while devices come and go
pools:
  cpu: {tier: fog, count: 2, sites: 2, cores: 12, memory: 16, speed: 0.8}
  t4:  {count: 2, cores: 16, memory: 24, gpus: 2, gpu_type: T4, churn: {up: 400, down: 30}}
  big: {cores: 32, memory: 48, gpus: 4, gpu_type: V100, gpu_memory: 32, speed: 1.5}
links:
  - {between: [cpu, t4], latency: 20 ms, bandwidth: 200 Mbit/s}
  - {between: [t4, big], latency: 1 ms, bandwidth: 100 Mbit/s, one_way: true}
workloads:
  jobs: {source: table, path: jobs.csv, origin: cpu}
policies:
  user-request: {scheduler: user-request}
  edge-first: {scheduler: edge-first}
  c3-match: {scheduler: c3-match}
