extends: demo
description: The same continuum, with real Alibaba jobs and real Raspberry Pi owners
time: {train: 0.3, warmup: 30 min, measure: 2 h, drain: 30 min, batch: 15 min}

recordings:
  pi: {source: raspberry-pi}

workloads:
  gpu-jobs: {source: alibaba-2020, load: 1, pools: cloud, moving_use: true}
  edge:
    {source: edge-tasks, origin: pis, pools: [pis, fog, cloud], rate: 1000 / h, duration: 2 min, cores: 2,
     input: 250 MB, output: 10 MB, slack: 10, monitor: 1 min}
  local:  # like `edge`, but its data must stay on the Pis
    {source: edge-tasks, origin: pis, pools: pis, rate: 1500 / h, duration: 2 min, cores: 2, slack: 10, monitor: 1 min}
  offload:
    {source: edge-tasks, origin: pis, pools: [fog, cloud, pis], rate: 1500 / h, duration: 5 min, cores: 4, memory: 2 GB,
     input: 250 MB, output: 10 MB, slack: 3, monitor: 1 min}
  workflows: {source: workflows, workflows: road-sign, origin: pis, pools: [fog, cloud, pis], rate: 100 / h, deadline: 10 min, monitor: 1 min}
