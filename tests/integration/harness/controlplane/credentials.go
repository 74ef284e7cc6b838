package controlplane

import (
	"crypto/rand"
	"net"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	apiPort     = "26443"
	servingCert = "apiserver.crt"
	servingKey  = "apiserver.key"
	signingKey  = "service-accounts.key"
	tokens      = "tokens.csv"
)

func (c *ControlPlane) writeCredentials(ip string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(ip, nil, nil)
	if err != nil {
		return err
	}
	signing, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	for name, content := range map[string][]byte{
		servingCert: certificate,
		servingKey:  key,
		signingKey:  signing,
		tokens:      []byte(token + ",admin,admin,system:masters\n"),
	} {
		if err := os.WriteFile(c.path(name), content, 0o600); err != nil {
			return err
		}
	}
	c.Config = &rest.Config{
		Host:            "https://" + net.JoinHostPort(ip, apiPort),
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: certificate},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	c.Kubeconfig, err = c.WriteKubeconfig("admin", token)
	return err
}

// WriteKubeconfig saves a kubeconfig that uses a token, and returns its path.
func (c *ControlPlane) WriteKubeconfig(user, token string) (string, error) {
	path := c.path(user + ".kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: user}},
		CurrentContext: "test",
	}, path)
}
