description: Workflows on unshared links, cut off before their end
time: {measure: 15 min, drain: 1 min, interval: 1 min}
decisions: true
network: {sharing: false}
pools:
  egs:  {tier: edge, kind: egs, count: 2, cores: 2, memory: 4, site: [home], churn: {at: 200, down: 50, devices: 0}}
  rpi4: {tier: edge, kind: rpi4, count: 2, cores: 2, memory: 4, speed: 0.2}
  vm:   {cores: 4, memory: 8}
links:
  - {between: [home, rpi4], latency: 1 ms, bandwidth: 900 Mbit/s}
  - {between: [home, vm], latency: 20 ms, bandwidth: 500 Mbit/s}
workloads:
  presets: {source: workflows, workflows: [road-sign, sentiment], origin: home, rate: 90 / h, deadline: 5 min}
  own:
    source: workflows
    origin: rpi4
    input: 100 MB
    at: [0, 0, 300, 850]
    workflows:
      - name: diamond
        stages:
          split: {duration: 10}
          left:  {duration: 80, after: {split: 1 GB}, instances: 3}
          right: {duration: 30, after: {split: 0.1 GB}, duration_on: {rpi4: 20}, memory: 2}
          join:  {duration: 5, after: [left, right], input: 10 MB}
      - {name: too-large, stages: {first: {duration: 5}, second: {duration: 5, cores: 99, after: first}, third: {duration: 1, after: second}}}
policies:
  user-request: {scheduler: user-request}
  c3-match: {scheduler: c3-match}
  planned: {scheduler: {name: c3-match, capacity: 2}}
  forecast-driven: {scheduler: forecast-driven}
