"""The agents on nodes that a request's checks call."""


class ModelEndpoints:
    def __init__(self):
        self.failing = False

    def check(self, _check, _node_ip):
        return "status 503" if self.failing else ""

    trigger = check

    def vet(self, _call, _node_ip):
        pass
