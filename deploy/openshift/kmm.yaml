# Installs Red Hat's Kernel Module Management operator. docs/openshift.md has all the steps.
apiVersion: v1
kind: Namespace
metadata: {name: openshift-kmm}
---
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata: {name: kernel-module-management, namespace: openshift-kmm}
---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: kernel-module-management, namespace: openshift-kmm}
spec:
  name: kernel-module-management
  channel: stable
  source: redhat-operators
  sourceNamespace: openshift-marketplace
