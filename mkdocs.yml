site_name: symgraph
site_dir: build/site
strict: true
use_directory_urls: false
exclude_docs: "*.py"
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_signature_annotations: false
            docstring_section_style: list
            docstring_options: {warnings: false}
            merge_init_into_class: true
            filters: ["!^_", "!^(Config|edits|envs|parts|schedules|learners|samplers|nn|tensor|probabilities|declare)$"]
nav:
  - index.md
  - Concepts: [graphs.md, agents.md, editing.md]
  - How to:
      - cookbook.md
      - named-edits.md
      - networks.md
      - defining.md
      - samplers.md
      - pure.md
      - ops.md
      - envs.md
      - wrappers.md
      - teams.md
      - devices.md
      - imitation.md
      - runs.md
      - comparing.md
      - export.md
  - Reference:
      - Algorithms:
          - algorithms/index.md
          - algorithms/reinforce.md
          - algorithms/a2c.md
          - algorithms/momenta2c.md
          - algorithms/ppo.md
          - algorithms/avecppo.md
          - algorithms/trpo.md
          - algorithms/dqn.md
          - algorithms/qrdqn.md
          - algorithms/iqn.md
          - algorithms/rainbow.md
          - algorithms/pqn.md
          - algorithms/ddpg.md
          - algorithms/td3.md
          - algorithms/sac.md
          - algorithms/tqc.md
          - algorithms/crossq.md
          - algorithms/td3bc.md
          - algorithms/iql.md
          - algorithms/cql.md
          - algorithms/dads.md
          - algorithms/adversarialimitation.md
      - options.md
      - combining.md
      - checkpoints.md
      - api.md
  - Coming from: [from-sb3.md, from-symjax.md]
  - Figures: [benchmarks.md, scores.md]
  - problems.md
  - architecture.md
