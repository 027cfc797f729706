# Run times, latencies and bandwidths were measured by Mehran et al., IEEE CLUSTER 2022 (SiNa88/C3-Match 45d27ef).
description: C3-MATCH's testbed of eight devices, with the seven workflows that its authors logged

# Assumed: the tiers, and sizes at which no stage queues, since the authors' model checks no CPU or memory.
pools:
  vm-bg-small: {tier: cloud, kind: vm-bg-small, cores: 8, memory: 8 GB}
  vm-vie-med:  {tier: fog, kind: vm-vie-med, cores: 8, memory: 8 GB}
  vm-vie-lg:   {tier: fog, kind: vm-vie-lg, cores: 8, memory: 8 GB}
  egs:         {tier: edge, kind: egs, cores: 8, memory: 8 GB}
  lenovo:      {tier: edge, kind: lenovo, cores: 8, memory: 8 GB}
  jetson:      {tier: edge, kind: jetson, cores: 8, memory: 8 GB}
  rpi4:        {tier: edge, kind: rpi4, cores: 8, memory: 8 GB}
  rpi3:        {tier: edge, kind: rpi3, cores: 8, memory: 8 GB}

network: {sharing: false}
links:
  - {between: [vm-bg-small, vm-bg-small], latency: 0.5 ms, bandwidth: 13 Gbit/s}
  - {between: [vm-bg-small, vm-vie-med], latency: 26 ms, bandwidth: 0.76 Gbit/s}
  - {between: [vm-bg-small, vm-vie-lg], latency: 15 ms, bandwidth: 1.5 Gbit/s}
  - {between: [vm-bg-small, egs], latency: 22.4 ms, bandwidth: 0.92 Gbit/s}
  - {between: [vm-bg-small, lenovo], latency: 22.8 ms, bandwidth: 0.9 Gbit/s}
  - {between: [vm-bg-small, jetson], latency: 22.8 ms, bandwidth: 0.9 Gbit/s}
  - {between: [vm-bg-small, rpi4], latency: 22.8 ms, bandwidth: 0.85 Gbit/s}
  - {between: [vm-bg-small, rpi3], latency: 22.8 ms, bandwidth: 0.4 Gbit/s}
  - {between: [vm-vie-med, vm-vie-med], latency: 0.5 ms, bandwidth: 13 Gbit/s}
  - {between: [vm-vie-med, vm-vie-lg], latency: 12.5 ms, bandwidth: 1.6 Gbit/s}
  - {between: [vm-vie-med, egs], latency: 18.4 ms, bandwidth: 0.93 Gbit/s, one_way: true}
  - {between: [vm-vie-med, lenovo], latency: 18.4 ms, bandwidth: 0.85 Gbit/s}
  - {between: [vm-vie-med, jetson], latency: 18.4 ms, bandwidth: 0.7 Gbit/s}
  - {between: [vm-vie-med, rpi4], latency: 18.4 ms, bandwidth: 0.77 Gbit/s}
  - {between: [vm-vie-med, rpi3], latency: 18.4 ms, bandwidth: 0.4 Gbit/s}
  - {between: [vm-vie-lg, vm-vie-lg], latency: 0.5 ms, bandwidth: 13 Gbit/s}
  - {between: [vm-vie-lg, egs], latency: 7.2 ms, bandwidth: 0.95 Gbit/s}
  - {between: [vm-vie-lg, lenovo], latency: 7.2 ms, bandwidth: 0.9 Gbit/s}
  - {between: [vm-vie-lg, jetson], latency: 7.5 ms, bandwidth: 0.9 Gbit/s}
  - {between: [vm-vie-lg, rpi4], latency: 7.5 ms, bandwidth: 0.9 Gbit/s}
  - {between: [vm-vie-lg, rpi3], latency: 7.5 ms, bandwidth: 0.4 Gbit/s}
  - {between: [egs, vm-vie-med], latency: 18 ms, bandwidth: 0.93 Gbit/s, one_way: true}
  - {between: [egs, egs], latency: 0.5 ms, bandwidth: 0.9 Gbit/s}
  - {between: [egs, lenovo], latency: 0.5 ms, bandwidth: 0.86 Gbit/s}
  - {between: [egs, jetson], latency: 0.5 ms, bandwidth: 0.93 Gbit/s}
  - {between: [egs, rpi4], latency: 0.5 ms, bandwidth: 0.85 Gbit/s}
  - {between: [egs, rpi3], latency: 0.5 ms, bandwidth: 0.4 Gbit/s}
  - {between: [lenovo, lenovo], latency: 0.5 ms, bandwidth: 0.9 Gbit/s}
  - {between: [lenovo, jetson], latency: 0.5 ms, bandwidth: 0.92 Gbit/s}
  - {between: [lenovo, rpi4], latency: 0.5 ms, bandwidth: 0.85 Gbit/s}
  - {between: [lenovo, rpi3], latency: 0.5 ms, bandwidth: 0.4 Gbit/s}
  - {between: [jetson, jetson], latency: 0.5 ms, bandwidth: 0.9 Gbit/s}
  - {between: [jetson, rpi4], latency: 0.5 ms, bandwidth: 0.88 Gbit/s}
  - {between: [jetson, rpi3], latency: 0.5 ms, bandwidth: 0.4 Gbit/s}
  - {between: [rpi4, rpi4], latency: 0.5 ms, bandwidth: 0.9 Gbit/s}
  - {between: [rpi4, rpi3], latency: 0.5 ms, bandwidth: 0.4 Gbit/s}
  - {between: [rpi3, rpi3], latency: 0.5 ms, bandwidth: 0.4 Gbit/s}

workloads:
  workflows:
    source: workflows
    origin: lenovo
    workflows: [road-sign, road-sign, road-sign, road-sign, road-sign, sentiment, sentiment]

policies:
  authors: {scheduler: {name: c3-match, capacity: 2, devices_prefer: more, busy_links: false}}
  paper:   {scheduler: {name: c3-match, capacity: 2, devices_prefer: less, busy_links: false}}
