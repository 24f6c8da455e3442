resources: [cache.yaml, flux.yaml, operators.yaml, platform.yaml, "https://www.example.test/remote.yaml"]
