description: The same on the last 30% of the days of Alibaba's image service
extends: serving
seeds: 1
time: {train: 387 h}
workloads:
  requests: {source: alibaba-genai-requests, items: {size: 8 GB, setup: 22 s}}
