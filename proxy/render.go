package proxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Format is a way to hand the settings to another program.
type Format string

// The formats. All but FormatList and FormatJava carry the proxy's password. A
// Java program takes one only from a java.net.Authenticator of its own.
const (
	FormatList         Format = "list"          // the value of NO_PROXY
	FormatEnvFile      Format = "env-file"      // for docker run --env-file
	FormatSh           Format = "sh"            // for eval in a POSIX shell
	FormatPowerShell   Format = "powershell"    // for Invoke-Expression
	FormatSystemd      Format = "systemd"       // a drop-in for a service
	FormatDockerConfig Format = "docker-config" // to merge into ~/.docker/config.json
	FormatKubernetes   Format = "kubernetes"    // a container's env, in YAML
	FormatJava         Format = "java"          // the value of JAVA_TOOL_OPTIONS
)

// ParseFormat returns the format with the given name, in any letter case.
func ParseFormat(name string) (Format, error) {
	return parseChoice("format", name, []Format{
		FormatList, FormatEnvFile, FormatSh, FormatPowerShell, FormatSystemd, FormatDockerConfig, FormatKubernetes, FormatJava,
	})
}

// Render returns the settings of [Env.Environ] in a format, escaped so that its
// reader sees exactly those values. The text ends in a newline. With no proxy
// set it is empty, except in FormatList.
func (e Env) Render(f Format) (string, error) {
	f, err := ParseFormat(string(f))
	if err = errors.Join(err, e.err()); err != nil {
		return "", err
	}
	// The values hold no control character: they separate a list's entries, and
	// are percent-encoded in a URL.
	s := e.settings()
	switch {
	case !utf8.ValidString(s.NoProxy):
		return "", errors.New("NO_PROXY is not valid UTF-8: save the file that sets it in that encoding")
	case f == FormatList:
		return e.NoProxy().String() + "\n", nil
	case !e.Enabled():
		return "", nil
	case f == FormatDockerConfig:
		return renderDockerConfig(s)
	case f == FormatJava:
		return renderJava(s)
	}
	var b strings.Builder
	b.WriteString(map[Format]string{FormatSystemd: "[Service]\n", FormatKubernetes: "env:\n"}[f])
	for _, v := range s.variables() {
		b.WriteString(renderVariable(f, v) + "\n")
	}
	return b.String(), nil
}

func renderVariable(f Format, v variable) string {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(v.value) }
	switch f {
	case FormatSh:
		return "export " + v.name + "='" + replace("'", `'\''`) + "'"
	case FormatPowerShell:
		// PowerShell ends a string at a typographic quote too.
		return "$env:" + v.name + " = '" + replace("'", "''", "‘", "‘‘", "’", "’’", "‚", "‚‚", "‛", "‛‛") + "'"
	case FormatSystemd:
		return `Environment="` + v.name + "=" + replace(`\`, `\\`, `"`, `\"`, "%", "%%") + `"`
	case FormatKubernetes:
		// The kubelet expands $(NAME), and turns every $$ into $.
		return "- name: " + v.name + "\n  value: " + strconv.Quote(replace("$", "$$"))
	default:
		return v.name + "=" + v.value // an env file has no quoting
	}
}

func renderDockerConfig(s Settings) (string, error) {
	type proxies struct {
		HTTP    string `json:"httpProxy,omitempty"`
		HTTPS   string `json:"httpsProxy,omitempty"`
		All     string `json:"allProxy,omitempty"`
		NoProxy string `json:"noProxy,omitempty"`
	}
	config, err := json.MarshalIndent(map[string]map[string]proxies{"proxies": {"default": proxies(s)}}, "", "  ")
	if err != nil {
		return "", fmt.Errorf("writing Docker's configuration: %w", err)
	}
	return string(config) + "\n", nil
}
