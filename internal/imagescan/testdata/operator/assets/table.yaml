csi:
  image:
    repository: ghcr.io/shop/csi
    tag: "1.10"
