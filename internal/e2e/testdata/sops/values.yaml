message: ENC[AES256_GCM,data:PVVfQfk2VAjGd/dXcPeqeK5D,iv:/fFDgy3yTOtRB5oUsDjIxVrELDbXQhgRG7uNKKWWEXc=,tag:qu0cBrZLUHNjPrwA4ViM7Q==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBRN1R0US9aNjY0SlpvN3BX
            WGpZQlppWjdlRkoxME9xZDFEbjVCejdyNW1BCjIrY1FvNnBYREFPL0pBM0NCN1Bv
            RTUxZVArSHBtZU9oZElxdWltVHQ2Q3cKLS0tIEttZzkyQjczeFZLQXAvUjRMRHpa
            QmRQbFAxbU81Q2lTMkRhcEFpMUVDSFEK+kLVEkgKojGt5bZGglBcMqddv/UJzN5h
            JEaW/RVS305Tc+O50y2F4UdtjQoh7rcKGuGOyG/qm0XWCTS+rVsdOA==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1ekuk74za7fhlkrhaky08k33lxnejaa3fzwe7ujx2zqwtzdyw440shqck3h
    lastmodified: "2027-01-02T10:16:46Z"
    mac: ENC[AES256_GCM,data:bzB4NwN0yL4CWRyhWVPnvN4hWQV3QFWBR/yR9A6WfwdTIxbWlV4R7FrlMggMKygiSWTidnqxg7CukMw7YIJBN9oUvrZthXVYxpxZrStBWfYZ9Ini92qyZE1wzzHmYeq3fnK8j7HrvRUY9g4sXLY9fOSMqhZnzwhKhNsuWBhOz2Y=,iv:lHN9KJJ1R8rH87YLJX2cE8F5uAJ21i/DKuqmmn/iCKI=,tag:tMokbwEV422ZSn38m/OQww==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
