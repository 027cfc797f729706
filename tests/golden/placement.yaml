description: Every placement, with power, prices and thresholds
thresholds: {over: 0.9, under: 0.5}
pools:
  cpu: {tier: fog, count: 2, cores: 12, memory: 16, speed: 0.8, power: {idle: 20, cpu: 90}, price: {energy: 0.3}}
  t4:  {count: 2, cores: 16, memory: 24, gpus: 2, gpu_type: T4, power: {gpu: 70}, price: {cpu: 0.05, memory: 0.01, gpu: 0.4}}
  big: {cores: 32, memory: 48, gpus: 4, gpu_type: V100, gpu_memory: 32, speed: 1.5}
workloads:
  jobs: {source: table, path: jobs.csv}
policies:
  best-fit: {scheduler: best-fit}
  spread: {scheduler: spread}
  random: {scheduler: random}
  fgd: {scheduler: fgd}
  cloud-only: {scheduler: cloud-only}
  edge-first: {scheduler: edge-first}
