site_name: mgen
theme: readthedocs
strict: true
hooks: [docs/site_pages.py]
exclude_docs: |
  /site_pages.py
  __pycache__
validation:
  omitted_files: warn
  links:
    anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            filters: ["!^_"]
            heading_level: 2
            merge_init_into_class: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Tutorials: [first-oracle.md, first-master.md, examples.md]
  - Framework:
      - solving.md
      - oracles.md
      - modelling.md
      - integer.md
      - cuts.md
      - decomposition.md
      - semi-infinite.md
      - parallel.md
      - research.md
      - mathematics.md
  - Plugins: [psdboost.md, embedding.md, lpboost.md, svm.md, mkl.md, sdp.md, plugins.md]
  - Command line: [command-line.md, data-files.md, saved-models.md]
  - Reference: [reference.md, api-framework.md, api-problems.md, benchmarks.md, development.md]
