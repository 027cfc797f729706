site_name: continuum-sim
site_description: A simulator for learning what a predictor is worth to a scheduler
use_directory_urls: false  # so that the pages also open from disk

theme:
  name: material
  font: false  # the system's fonts, so that no page needs the network
  icon: {logo: material/server-network}
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Switch to dark}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Switch to light}
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_labels: false
            show_if_no_docstring: true
            separate_signature: true
            show_signature_annotations: true
            members_order: source
            inherited_members: [oracle, state, restore]
            filters: ["!^_", "!^needs_call$"]

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - glossary.md
      - limits.md
  - Guides:
      - Your own method:
          - write-a-scheduler.md
          - write-a-predictor.md
          - agents.md
      - Questions to study:
          - capacity.md
          - right-sizing.md
          - GPU training: gpu-training.md
          - Serving: serving.md
          - Carbon, prices and moving users: changing-world.md
      - Running studies:
          - experiments.md
          - Your own cluster: live.md
  - Reference:
      - model.md
      - report.md
      - Input:
          - scenarios.md
          - Every scenario key: reference.md
          - traces.md
          - tables.md
          - slurm.md
      - Built-in methods:
          - schedulers.md
          - forecast-driven: forecast-driven.md
          - predictors.md
          - forecasters.md
      - Python:
          - plugins.md
          - api.md
          - architecture.md
  - Results:
      - league.md
      - validation.md
      - performance.md
