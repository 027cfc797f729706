description: Signals, movers, outputs and the policies that follow them
time: {train: 0.3, measure: 12 h, drain: 12 h}

signals:
  grid:  {source: daily, mean: 300}
  price: {source: daily, mean: 80, unit: EUR/MWh, peak: 8 h}
  radio: {source: daily, mean: 50, unit: Mbit/s, swing: 0.9}
movers:
  cars: {source: random-waypoint, count: 3, speed: 5, step: 1 min}

pools:
  road:  {tier: edge, count: 2, sites: 2, coordinates: [[48, 16], [48, 16.1]], cores: 4, memory: 8, speed: 0.5, carbon: 200}
  cloud: {cores: 8, memory: 16, carbon: grid, price: {energy: price}, power: {sleep: 2}}
links:
  - {between: [road, cloud], bandwidth: radio, latency: 20 ms}

workloads:
  tasks:    {source: edge-tasks, origin: cars, rate: 8 / h, duration: 20 min, input: 200 MB, output: 50 MB, deadline: 6 h}
  services: {source: edge-tasks, origin: cars, service: true, rate: 1 / h, duration: 2 h}

policies:
  carbon:  {scheduler: carbon-aware, predictor: history, forecaster: seasonal}
  follow:  {scheduler: {name: follow-user, period_s: 300}}
  thrifty: {scheduler: {name: forecast-driven, weights: {cost: 1, carbon: 1}}, predictor: history}
