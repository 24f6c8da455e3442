apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: till, namespace: operators}
spec: {name: till, source: shop, sourceNamespace: olm}
---
apiVersion: olm.operatorframework.io/v1
kind: ClusterExtension
metadata: {name: kiosk}
spec: {source: {sourceType: Catalog, catalog: {packageName: kiosk, selector: {matchLabels: {tier: base}}}}}
---
apiVersion: db.example.test/v1
kind: Database
metadata: {name: orders, namespace: flux-system}
spec: {major: "16"}
