description: Deadline tasks of a few minutes on Raspberry Pis alone, beside their real owners
seeds: [1, 2, 3, 4, 5]
time: {train: 0.3, warmup: 15 min, measure: 3 h, drain: 30 min}

# Without files: --set "recordings.pi={source: synthetic-pi}", and add `pattern: irregular` for no fixed rhythm.
recordings:
  pi: {source: raspberry-pi}  # devices replay the last 30%, which no forecaster trains on

pools:
  # Here tasks and owners only share out the cores. With the preset's measured interference, these Pis cannot carry
  # a load of 0.75. For that case: --set pools.pis.interference=null --set workloads.tasks.load=0.3
  pis: {tier: edge, preset: raspberry-pi-4, count: 40, owner_load: pi, interference: 0}

# Only a task that moves uses the link and pays the overheads. All moves share the one link.
links:
  - {between: [pis, pis], bandwidth: 100 Mbit/s, latency: 5 ms}

workloads:
  # A median task takes 200 s on an idle Pi, whose speed is 0.2, and has one and a half times that.
  tasks: {source: edge-tasks, duration: 40 s, slack: 7.5, load: 0.75, overheads: {save: 5 s, restore: 5 s}}

policies:
  requests:           {scheduler: user-request}
  last-value:         {scheduler: forecast-driven, predictor: history, forecaster: last-value}
  rump:               {scheduler: forecast-driven, predictor: history, forecaster: rump}
  last-value-migrate: {scheduler: {name: forecast-driven, migrate: true}, predictor: history, forecaster: last-value}
  rump-migrate:       {scheduler: {name: forecast-driven, migrate: true}, predictor: history, forecaster: rump}
  oracle:             {scheduler: forecast-driven, predictor: oracle, forecaster: oracle}
baseline: requests
