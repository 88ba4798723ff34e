// Package apiserver is the Kubernetes API of rouse up: Kubernetes' own server code, over SQLite.
package apiserver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	extensionslisters "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	extensionsoptions "k8s.io/apiextensions-apiserver/pkg/cmd/server/options"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/request"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/filters"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	basecompatibility "k8s.io/component-base/compatibility"

	"github.com/rouse-dev/rouse/internal/admission"
	"github.com/rouse-dev/rouse/internal/apiserver/storage"
	"github.com/rouse-dev/rouse/internal/datadir"
	"github.com/rouse-dev/rouse/internal/logstore"
)

// Options configure a Server.
type Options struct {
	Dir      *datadir.Dir
	Listener net.Listener
	Logs     *logstore.Store
	Gate     admission.Gate
	Log      *slog.Logger
	// Handler serves the paths under Prefix, to those who are authenticated.
	Prefix  string
	Handler http.Handler
}

// Server is a running API server.
type Server struct {
	// Loopback is how Rouse's own controllers connect. Admission trusts it.
	Loopback *rest.Config
	// Kubeconfig is the path of the file with which users connect.
	Kubeconfig string
	// Current is the store's.
	Current func(version string) bool

	cancel context.CancelFunc
	done   chan struct{}
	err    error // set before done is closed
}

// Start returns once the server is ready and has Rouse's kinds. ctx bounds only the start.
func Start(ctx context.Context, o Options) (*Server, error) {
	identity, err := loadIdentity(o.Dir, o.Listener.Addr().(*net.TCPAddr), time.Now())
	if err != nil {
		return nil, err
	}
	store, err := storage.Open(o.Dir, o.Log)
	if err != nil {
		return nil, err
	}
	complete := make(chan struct{})
	server, err := assemble(o, identity, store.Endpoint, complete)
	if err != nil {
		store.Close()
		return nil, fmt.Errorf("setting up the API server: %w", err)
	}

	api := server.GenericAPIServer
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s := &Server{Loopback: api.LoopbackClientConfig, Kubeconfig: o.Dir.Path(kubeconfigFile), Current: store.Current, cancel: cancel, done: make(chan struct{})}
	prepared := api.PrepareRun()
	go func() {
		defer close(s.done)
		s.err = prepared.RunWithContext(running)
		store.Close()
	}()
	// Kubernetes exits the process if it is stopped during its start-up hooks, so an interrupt waits for these.
	starting, started := context.WithTimeout(running, time.Minute)
	defer started()
	if err := errors.Join(bootstrap(starting, s.Loopback, servedDefinitions(server)), identity.writeKubeconfig(o.Dir), ctx.Err()); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	close(complete)
	return s, nil
}

// Done is closed when the server has ended, whether or not it was asked to.
func (s *Server) Done() <-chan struct{} { return s.done }

// Stop ends the server and closes its database.
func (s *Server) Stop() error {
	s.cancel()
	<-s.done
	return s.err
}

func assemble(o Options, identity *credentials, storageEndpoint string, complete <-chan struct{}) (*extensions.CustomResourceDefinitions, error) {
	config := generic.NewRecommendedConfig(extensions.Codecs)
	config.EffectiveVersion = releasedVersion{compatibility.DefaultBuildEffectiveVersion()}
	config.MergedResourceConfig = extensions.DefaultAPIResourceConfigSource()
	config.EnableProfiling = false
	config.ShutdownWatchTerminationGracePeriod = time.Second
	config.LongRunningFunc = filters.BasicLongRunningRequestCheck(sets.NewString("watch"), sets.NewString("log"))
	config.BuildHandlerChainFunc = func(api http.Handler, c *generic.Config) http.Handler {
		return generic.DefaultBuildHandlerChain(holdUsers(api, complete), c)
	}
	config.ExternalAddress = identity.address
	config.OpenAPIConfig, config.OpenAPIV3Config = openAPIConfigs()
	config.SkipOpenAPIInstallation = true // see serveOpenAPI

	certificate, err := dynamiccertificates.NewStaticCertKeyContent("api", identity.certificate, identity.key)
	if err != nil {
		return nil, err
	}
	config.SecureServing = &generic.SecureServingInfo{Listener: o.Listener, Cert: certificate}
	config.LoopbackClientConfig = identity.loopback()
	config.Authentication.Authenticator = authenticatorfactory.NewFromTokens(
		map[string]*user.DefaultInfo{identity.token: {Name: adminUser, Groups: []string{user.AllAuthenticated}}}, nil)
	config.Authorization.Authorizer = authorizerfactory.NewAlwaysAllowAuthorizer()
	loopback, err := kubernetes.NewForConfig(config.LoopbackClientConfig)
	if err != nil {
		return nil, err
	}
	config.AdmissionControl = gatekeeper{loopback.CoreV1(), o.Gate}

	etcd := etcdOptions(storageEndpoint, storageCodec(extensions.Scheme, extensionsv1.SchemeGroupVersion))
	if err := etcd.ApplyTo(&config.Config); err != nil {
		return nil, err
	}
	server, err := (&extensions.Config{GenericConfig: config, ExtraConfig: extensions.ExtraConfig{
		CRDRESTOptionsGetter: withBookmarks{extensionsoptions.NewCRDRESTOptionsGetter(*etcd, nil, config.StorageObjectCountTracker)},
		ServiceResolver:      webhook.NewDefaultServiceResolver(),
		MasterCount:          1,
	}}).Complete().New(generic.NewEmptyDelegateWithCustomHandler(http.HandlerFunc(notServed)))
	if err != nil {
		return nil, err
	}
	api := server.GenericAPIServer
	// A followed log would hold up a stop for a minute.
	api.ShutdownTimeout = time.Second
	api.Handler.NonGoRestfulMux.UnlistedHandlePrefix(o.Prefix+"/", o.Handler)
	serveGroupList(server)
	serveOpenAPI(server, &config.Config)
	return server, installBuiltins(api, storageEndpoint, &podLogs{store: o.Logs, stopping: config.ShutdownInitiatedNotify()})
}

func servedDefinitions(server *extensions.CustomResourceDefinitions) extensionslisters.CustomResourceDefinitionLister {
	return server.Informers.Apiextensions().V1().CustomResourceDefinitions().Lister()
}

// holdUsers has them wait until all kinds are served. Before that, they would be told that their objects do not exist.
func holdUsers(next http.Handler, complete <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if who, _ := request.UserFrom(r.Context()); who.GetName() != user.APIServerUser {
			select {
			case <-complete:
			case <-r.Context().Done():
				http.Error(w, "Rouse is starting", http.StatusServiceUnavailable)
				return
			}
		}
		next.ServeHTTP(w, r)
	}
}

// storageCodec writes protobuf, and reads JSON too. Each write decodes its object several times, which from JSON is slow.
func storageCodec(scheme *runtime.Scheme, version schema.GroupVersion) runtime.Codec {
	codecs := serializer.NewCodecFactory(scheme)
	return codecs.CodecForVersions(protobuf.NewSerializer(scheme, scheme), codecs.UniversalDeserializer(), version, runtime.InternalGroupVersioner)
}

func etcdOptions(endpoint string, codec runtime.Codec) *options.EtcdOptions {
	etcd := options.NewEtcdOptions(storagebackend.NewDefaultConfig("/registry", codec))
	etcd.StorageConfig.Transport.ServerList = []string{endpoint}
	// The controllers' informers already hold every object; a second copy would only cost memory.
	etcd.EnableWatchCache = false
	// kine compacts by itself, and nothing reads these metrics.
	etcd.StorageConfig.CompactionInterval = 0
	etcd.StorageConfig.CountMetricPollPeriod = 0
	etcd.StorageConfig.DBMetricPollInterval = 0
	return etcd
}

// releasedVersion replaces the placeholder that the libraries report, which kubectl and Helm cannot compare.
type releasedVersion struct {
	basecompatibility.EffectiveVersion
}

func (v releasedVersion) Info() *version.Info {
	info := v.EffectiveVersion.Info()
	info.GitVersion, info.GitCommit = fmt.Sprintf("v%s.%s.0+rouse", info.Major, info.Minor), ""
	return info
}
