site_name: cooptune
site_description: Teach a language model to cooperate, and find out whether it really does.
strict: true
use_directory_urls: false  # So that the site also opens from disk.
exclude_docs: |
  *.py
  __pycache__/
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
hooks: [docs/site_links.py]
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: true
            members_order: source
            heading_level: 3
            filters: ["!^_"]
nav:
  - index.md
  - tutorial.md
  - How to:
      - recipes.md
      - playing.md
      - environments.md
      - generating.md
      - importing.md
      - mining.md
      - training.md
      - learning.md
      - evaluation.md
      - studies.md
      - far-transfer.md
      - servers.md
      - publishing.md
      - python.md
  - Memory:
      - memory.md
      - memory-benchmarks.md
  - Reference:
      - glossary.md
      - api.md
      - settings.md
      - files.md
      - models.md
      - speed.md
      - departures.md
      - architecture.md
