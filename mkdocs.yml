site_name: drqi
site_dir: out/site
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - toc:
      slugify: !!python/name:markdown.extensions.toc.slugify_unicode
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            separate_signature: true
            merge_init_into_class: true
nav:
  - index.md
  - tutorial.md
  - concepts.md
  - How-to:
      - how-to/read-a-log.md
      - how-to/choose-a-method.md
      - how-to/compare-policies.md
      - how-to/own-learner.md
      - how-to/test-a-solver.md
      - how-to/test-an-algorithm.md
      - how-to/track-speed.md
      - how-to/own-ball.md
      - how-to/learning-curve.md
  - Reference:
      - reference/api.md
      - reference/commands.md
      - reference/fit.md
      - reference/checks.md
      - reference/files.md
      - reference/sampling.md
      - reference/models.md
      - reference/balls.md
      - reference/rectangular.md
      - reference/oracle.md
      - reference/oracle-protocol.md
      - reference/limits.md
  - Theory:
      - theory/algorithms.md
      - theory/guarantees.md
      - theory/joint.md
      - theory/methods.md
      - theory/linear.md
      - theory/episodic.md
      - theory/errata.md
      - theory/claims.md
      - theory/experiments.md
  - Development:
      - development/architecture.md
      - development/kernels.md
      - development/benchmarks.md
      - development/testing.md
