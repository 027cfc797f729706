description: Owners who slow and evict, deadlines, and forecasts
time: {train: 0.3, warmup: 2 min, measure: 20 min, drain: 5 min, horizon: 5 min}
decisions: true
recordings:
  typed:     {source: table, path: owner.csv, step: 5, split: 0.2}
  generated: {source: synthetic-pi, count: 2, duration: 1 h}
pools:
  small: {tier: edge, count: 3, cores: 4, memory: 3, speed: 0.5, owner_load: typed}
  tight: {tier: edge, cores: 4, memory: 3, overcommit: 2, owner_load: typed}
  pis:   {tier: edge, preset: raspberry-pi-4, count: 3, owner_load: generated}
workloads:
  tasks: {source: edge-tasks, memory: 1, slack: 5, load: 0.5}
policies:
  user-request: {scheduler: user-request}
  matching: {scheduler: {name: c3-match, quantile: 0.8}, predictor: history, forecaster: moving-average}
  forecast: {scheduler: forecast-driven, predictor: history, forecaster: last-value}
  ceiling: {scheduler: forecast-driven, predictor: oracle, forecaster: oracle}
