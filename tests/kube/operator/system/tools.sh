# shellcheck shell=bash
# Functions for the operator's tests and benchmark, inside the Kubernetes test bed.

install_chart() {
  helm upgrade --install gpuyard deploy/helm/gpuyard --namespace gpuyard --create-namespace \
    --set image.repository=localhost/gpuyard,image.tag=test "$@" >/dev/null
}

# start_operator NAME [FLAG...]: a replica outside any pod, under the chart's account.
start_operator() {
  local name=/run/kube/$1
  shift
  [[ -e /run/kube/operator.conf ]] || kubeconfig_of gpuyard gpuyard-operator >/run/kube/operator.conf
  gpuyard-kube operator --kubeconfig /run/kube/operator.conf --image localhost/gpuyard:test \
    --lease-namespace gpuyard --namespaces "${SERVED:-kube-amd-gpu}" "$@" &>>"$name.log" &
  echo $! >"$name.pid"
}

# open_kind GROUP KIND PLURAL SCOPE [VERSION]: serves a kind whose real CRD is not at hand.
open_kind() {
  kubectl create -f - >/dev/null <<CRD
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: $3.$1},
 spec: {group: $1, scope: $4, names: {kind: $2, plural: $3}, versions: [{name: ${5:-v1}, served: true,
  storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
CRD
  wait_for kubectl get "$3.$1"
}

# simulate [GTEST_FLAG...]: runs the operator, under the chart's account, against the models of
# tests/kube/operator/simulation. The Module has KMM's real schema where the corpus is at hand.
simulate() {
  local kmm=kmm.sigs.x-k8s.io
  kubectl create -f "${corpus:-}/kmm-module.crd.yaml" &>/dev/null ||
    open_kind $kmm Module modules Namespaced v1beta1
  open_kind $kmm ModuleImagesConfig moduleimagesconfigs Namespaced v1beta1
  install_chart --set operator.replicas=0
  kubectl create serviceaccount default >/dev/null
  kubeconfig_of gpuyard gpuyard-operator >/run/kube/operator.conf
  kube_operator_simulation "$@"
}

# make_node NAME OS_IMAGE KERNEL [LABELS]: a synthetic GPU node, with no kubelet.
make_node() {
  kubectl create -f - >/dev/null <<NODE
{apiVersion: v1, kind: Node, metadata: {name: $1, labels: {${4:+$4,}
  feature.node.kubernetes.io/amd-gpu: "true", feature.node.kubernetes.io/pci-1002.present: "true"}},
 status: {conditions: [{type: Ready, status: "True"}],
  nodeInfo: {osImage: "$2", kernelVersion: "$3", architecture: amd64, bootID: first}}}
NODE
}

# kmm NAMESPACE.NAME: stands in for KMM's controller, once. A node is ready if it asks for a version.
# The simulation has a closer model.
kmm() {
  local wanted=kmm.node.kubernetes.io/version-module.$1 ready=kmm.node.kubernetes.io/$1.ready
  kubectl label nodes -l "$wanted,!$ready" "$ready=" >/dev/null
  kubectl label nodes -l "!$wanted,$ready" "$ready-" >/dev/null
}

# field JSONPATH OBJECT...
field() { kubectl get "${@:2}" -o "jsonpath={$1}"; }

# condition TYPE FIELD OBJECT...
condition() { field ".status.conditions[?(@.type=='$1')].$2" "${@:3}"; }

upgrade_state() { field '.metadata.labels.operator\.amd\.com/gpu-driver-upgrade-state' node "$1"; }

# The keys of all labels, annotations, taints and conditions of a node.
node_keys() {
  # shellcheck disable=SC2016 # these are the template's variables
  kubectl get node "$1" -o go-template='{{range $key, $_ := .metadata.labels}}{{$key}} {{end}}
    {{- range $key, $_ := .metadata.annotations}}{{$key}} {{end}}{{range .spec.taints}}{{.key}} {{end}}
    {{- range .status.conditions}}{{.type}} {{end}}'
}

# How many writes the API server has been sent, even those that changed nothing, but for its own
# and for leases.
writes() {
  kubectl get --raw /metrics | grep -E '^apiserver_request_total.*verb="(POST|PUT|PATCH|APPLY|DELETE)"' |
    grep -vE 'resource="(leases|endpoints|endpointslices|flowschemas)"' | awk '{ sum += $NF } END { print sum }'
}
