package main

import (
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
)

func newClient(cluster *genericclioptions.ConfigFlags) (clientset.Interface, error) {
	config, err := cluster.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	return clientset.NewForConfig(config)
}

// newBusyClients serves a command that makes a request for each of many Pods.
func newBusyClients(cluster *genericclioptions.ConfigFlags) (config *rest.Config, client clientset.Interface, kube kubernetes.Interface, err error) {
	if config, err = cluster.ToRESTConfig(); err != nil {
		return nil, nil, nil, err
	}
	config.QPS, config.Burst = 50, 100
	if client, err = clientset.NewForConfig(config); err != nil {
		return nil, nil, nil, err
	}
	kube, err = kubernetes.NewForConfig(config)
	return config, client, kube, err
}
