# micromamba create -f environment.yml. Dependencies are declared in pyproject.toml.
name: caseeval
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pytorch-cpu  # so that pip brings no CUDA; for an NVIDIA GPU, remove this line
  - pip:
      - -e .[local,lab]
