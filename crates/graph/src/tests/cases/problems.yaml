nodes:
  - {id: é, timout: 1m, colour: <RLO>red, prompt: p}
  - id: build
    run: |
      echo {{ self.timeout }}
      cat {{ artifacts.biuld }}
