package proxy

import (
	"fmt"
	"strings"
)

// A Client is a program or library with its own reading of the proxy settings.
type Client string

// The clients, each with the version whose behaviour is modelled.
const (
	Go             Client = "go"              // net/http of Go 1.26
	ClientGo       Client = "client-go"       // Kubernetes 1.36, and so kubectl
	Curl           Client = "curl"            // curl 8.23
	Curl788        Client = "curl-7.88"       // curl 7.88, as in Debian 12
	Curl785        Client = "curl-old"        // curl 7.85, the last without ranges
	Wget           Client = "wget"            // GNU Wget 1.21
	BusyBoxWget    Client = "busybox-wget"    // BusyBox 1.35
	PythonUrllib   Client = "python-urllib"   // Python 3.11
	PythonRequests Client = "python-requests" // requests 2.28
	Ruby           Client = "ruby"            // URI#find_proxy of Ruby 3.1
	Java           Client = "java"            // Java 17, set up through JAVA_TOOL_OPTIONS
)

// A reach is a set of the kinds of destination that a client's list can name.
type reach uint8

const (
	names reach = 1 << iota // and IPv4 addresses
	ranges4
	addrs6
	ranges6
	everything = names | ranges4 | addrs6 | ranges6
)

// A dialect is one client's reading of the environment.
type dialect struct {
	client Client
	reach  reach
	read   func(variables) *view
}

var dialects = [...]dialect{
	{Go, everything, readGo},
	{ClientGo, everything, readClientGo},
	{Curl, everything, readCurl},
	{Curl788, names | ranges4 | addrs6, readCurl788},
	{Curl785, names | addrs6, readCurl785},
	{Wget, names | addrs6, readWget},
	{BusyBoxWget, 0, readBusyBox},
	{PythonUrllib, names | addrs6, readUrllib},
	{PythonRequests, names | ranges4 | addrs6, readRequests},
	{Ruby, names | ranges4, readRuby},
	{Java, everything &^ ranges6, readJava},
}

// Clients returns every known client.
func Clients() []Client {
	clients := make([]Client, len(dialects))
	for i := range dialects {
		clients[i] = dialects[i].client
	}
	return clients
}

// ParseClient returns the client with the given name, in any letter case.
func ParseClient(name string) (Client, error) { return parseChoice("client", name, Clients()) }

func parseChoice[T ~string](kind, name string, choices []T) (T, error) {
	all := make([]string, len(choices))
	for i, c := range choices {
		if strings.EqualFold(strings.TrimSpace(name), string(c)) {
			return c, nil
		}
		all[i] = string(c)
	}
	return "", fmt.Errorf("unknown %s %s: choose from %s", kind, quote(name), strings.Join(all, ", "))
}

// position returns c's place in dialects, or -1.
func (c Client) position() int {
	for i := range dialects {
		if dialects[i].client == c {
			return i
		}
	}
	return -1
}

func (c Client) reaches(r reach) bool { return dialects[c.position()].reach&r == r }
