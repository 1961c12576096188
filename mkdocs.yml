site_name: spider-gym
strict: true
use_directory_urls: false  # The site then opens from the disk too.
theme: readthedocs
extra_css: [docs/tables.css]
hooks: [docs/hooks.py]
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
markdown_extensions: [{toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., agents]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            show_if_no_docstring: true
            merge_init_into_class: true
            inherited_members: true
            members_order: source
            filters: ["!^_"]
            docstring_options: {warn_missing_types: false}

nav:
  - Start: README.md
  - Jobs:
      - docs/sb3.md
      - docs/training.md
      - docs/algorithms.md
      - docs/networks.md
      - docs/benchmark.md
      - docs/reports.md
      - docs/planning.md
      - docs/jax.md
      - docs/language-models.md
      - docs/offline.md
      - docs/libraries.md
  - The game:
      - docs/environment.md
      - docs/features.md
      - docs/pictures.md
      - docs/records.md
      - docs/positions.md
  - Agents:
      - docs/results.md
      - docs/agents.md
      - docs/search.md
  - Look up:
      - docs/reference.md
      - docs/checkpoints.md
      - docs/development.md
      - CHANGELOG.md
