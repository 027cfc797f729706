description: Items, caches, sleep and the autoscalers
time: {train: 0.5, measure: 3 h}
pools:
  store: {cores: 1, memory: 1}
  gpus: {count: 4, cores: 8, memory: 32, gpus: 1, cache: 2, boot: 40, keep_alive: 900, price: {device: 1}, power: {sleep: 5}}
links:
  - {between: [store, gpus], bandwidth: 1 Gbit/s}
workloads:
  requests: {source: synthetic-requests, days: 1, rate: 40 / h, pools: gpus, items: {size: 1, setup: 10, site: store}}
policies:
  warm-first: {scheduler: warm-first}
  keep-alive: {scheduler: {name: keep-alive, keep_alive_s: 120}}
  target-utilization: {scheduler: {name: target-utilization, pools: [gpus]}}
  wake-ahead: {scheduler: wake-ahead, forecaster: moving-average}
