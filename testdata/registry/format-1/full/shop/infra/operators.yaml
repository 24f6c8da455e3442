apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: till, namespace: operators}
spec: {name: till, source: shop, sourceNamespace: olm}
