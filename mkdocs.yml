site_name: bayeshmm
theme:
  name: material
  font: false
nav:
  - index.md
  - guide.md
  - data.md
  - models.md
  - missing-data.md
  - intervals.md
  - mathematics.md
  - coming-from.md
  - api.md
  - limits.md
  - file-format.md
  - speed.md
  - architecture.md
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            filters: ["!^_"]
            heading_level: 3
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
validation:
  anchors: warn
