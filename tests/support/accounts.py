"""Service accounts that may do exactly what `permissions.NEEDS` lists."""

_RBAC = "/apis/rbac.authorization.k8s.io/v1"
NAMESPACE = "kube-system"


def create_account(api, name, needs):
    accounts = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts"
    api.request("POST", accounts, {"metadata": {"name": name}})
    subject = {"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}
    for kind, within in (("ClusterRole", ""), ("Role", f"/namespaces/{NAMESPACE}")):
        rules = [
            {
                "verbs": need.verbs.split(),
                "apiGroups": [need.group],
                "resources": [need.resource],
                "resourceNames": [need.name] if need.name else [],
            }
            for need in needs
            if need.own_namespace == bool(within)
        ]
        path, named = f"{_RBAC}{within}/{kind.lower()}", {"metadata": {"name": name}}
        api.request("POST", f"{path}s", named | {"rules": rules})
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name}
        api.request("POST", f"{path}bindings", named | {"subjects": [subject], "roleRef": role})
