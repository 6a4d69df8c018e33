package proxy

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/clusterreach/clusterreach"
)

// A flaw is a kind of entry that does not do what its author meant.
type flaw struct {
	severity clusterreach.Severity
	code     clusterreach.Code
	effect   string
}

var (
	flawPattern  = flaw{clusterreach.Warning, "no-proxy-wildcard", "only java understands a pattern in an address"}
	flawStarDot  = flaw{clusterreach.Warning, "no-proxy-wildcard", "only Go understands a leading *."}
	flawStar     = flaw{clusterreach.Warning, "no-proxy-wildcard", "only Go understands a * beside other entries"}
	flawURL      = flaw{clusterreach.Warning, "no-proxy-url", "an entry with a scheme or a path matches nothing"}
	flawPort     = flaw{clusterreach.Note, "no-proxy-port", "an entry with a port matches nothing in curl and wget"}
	flawHostBits = flaw{clusterreach.Warning, "no-proxy-host-bits", "a range with host bits matches its whole subnet"}
	flawUnicode  = flaw{clusterreach.Warning, "no-proxy-unicode", "only Go converts a name to Punycode"}
	flawBrackets = flaw{clusterreach.Note, "no-proxy-ipv6", "only python-urllib matches an address in brackets, and it is reported to stop Python's httpx at start-up"}
	flawRange6   = flaw{clusterreach.Warning, "no-proxy-ipv6", "an IPv6 range is reported to stop Python's httpx at start-up"}
	flawPieces   = flaw{clusterreach.Note, "no-proxy-too-wide", "ruby cuts an IPv6 address at its colons, so one that ends in ::1 also sends 192.168.1.1 direct"}
	flawUnknown  = flaw{clusterreach.Warning, "no-proxy-unknown", "no client understands this, though it is kept"}
)

// judge returns an entry's flaw, if it has one, and the entry to write instead.
func judge(s string) (f flaw, better string) {
	e, ok := parseEntry(s)
	switch {
	case s == "*":
		return flawStar, ""
	case isAddrPattern(s):
		return flawPattern, patternSubnet(s).String()
	case !ok:
		if e, ok = parseHost(s); !ok {
			return flawUnknown, ""
		}
		if _, _, err := net.SplitHostPort(s); err == nil && !strings.ContainsAny(s, "/@") {
			return flawPort, e.String()
		}
		return flawURL, e.String()
	case strings.HasPrefix(s, "*."):
		return flawStarDot, e.String()
	case !isASCII(s):
		return flawUnicode, e.String()
	case strings.HasPrefix(s, "["):
		return flawBrackets, e.String()
	case e.subnet.IsValid() && netip.MustParsePrefix(s).Masked() != netip.MustParsePrefix(s):
		return flawHostBits, e.String()
	case e.subnet.Addr().Is6():
		return flawRange6, ""
	case e.addr.Is6() && strings.HasSuffix(s, "::1"):
		return flawPieces, ""
	}
	return flaw{}, ""
}

func isAddrPattern(s string) bool { return strings.HasSuffix(s, ".*") && patternSubnet(s).IsValid() }

// patternSubnet turns 10.* and 10.*.*.* into 10.0.0.0/8.
func patternSubnet(s string) netip.Prefix {
	head := strings.TrimRight(s, ".*")
	given := strings.Count(head, ".") + 1
	if given > 3 {
		return netip.Prefix{}
	}
	a, ok := parseAddr(head + strings.Repeat(".0", 4-given))
	if !ok || !a.Is4() {
		return netip.Prefix{}
	}
	return netip.PrefixFrom(a, 8*given)
}

// auditList reports the separators and entries that clients misread, one
// finding for each kind.
func (e Env) auditList(readers []Client) clusterreach.Findings {
	findings := e.auditSeparators()
	list := e.NoProxy()
	if list.isStar() {
		deaf := slices.DeleteFunc(slices.Clone(readers), func(c Client) bool { return c != Wget && c != Ruby })
		if len(deaf) == 0 {
			return findings
		}
		return append(findings, clusterreach.Finding{
			Severity: clusterreach.Warning,
			Code:     "no-proxy-wildcard",
			Message:  "NO_PROXY is *, which means nothing to " + who(deaf, nil),
			Fix:      "to use no proxy at all, unset the proxy variables",
		})
	}
	if size := len(list.join()); size > maxList {
		findings = append(findings, clusterreach.Finding{
			Severity: clusterreach.Error,
			Code:     "no-proxy-too-long",
			Message:  fmt.Sprintf("NO_PROXY has %d bytes, and Linux starts no process with a variable over 128 KiB", size),
			Fix:      "list the nodes' domain and network in place of each node",
		})
	}

	listed := make(map[string]bool, len(list))
	for _, s := range list {
		listed[strings.ToLower(s)] = true
	}
	var flaws []flaw
	flawed, better := make(map[flaw][]string), make(map[flaw][]string)
	for _, s := range list {
		f, instead := judge(s)
		mended := listed[instead] && f != flawBrackets && f != flawHostBits
		if f == (flaw{}) || mended || f == flawPieces && !slices.Contains(readers, Ruby) {
			continue
		}
		if flawed[f] == nil {
			flaws = append(flaws, f)
		}
		flawed[f] = append(flawed[f], quote(s))
		if instead != "" {
			better[f] = append(better[f], instead)
		}
	}
	for _, f := range flaws {
		findings = append(findings, clusterreach.Finding{
			Severity: f.severity,
			Code:     f.code,
			Message:  "NO_PROXY has " + some(flawed[f], ", ") + ": " + f.effect,
			Fix:      f.fix(better[f]),
		})
	}
	return findings
}

func (f flaw) fix(better []string) string {
	switch f {
	case flawStar:
		return "remove the *, or everything else"
	case flawRange6:
		return "give programs that use httpx a list without IPv6 ranges"
	case flawPieces:
		return "give ruby a list without IPv6 addresses if that matters"
	case flawUnknown:
		return "write a name (a.com), a domain (.a.com), an address or a range (10.0.0.0/8)"
	}
	return "write " + some(better, ",")
}

func (e Env) auditSeparators() clusterreach.Findings {
	var findings clusterreach.Findings
	spellings := e.vars().spellings(noProxy)
	for i, v := range spellings {
		if i > 0 && v.value == spellings[0].value {
			continue
		}
		var problems []string
		fields := strings.Split(v.value, ",")
		if strings.ContainsAny(v.value, ";|") {
			problems = append(problems, "semicolons or bars, which separate nothing")
		}
		if strings.ContainsFunc(v.value, isQuote) {
			problems = append(problems, "quotes, which count as part of an entry")
		}
		// Every client takes a space after a comma.
		for j := 1; j < len(fields); j++ {
			fields[j] = strings.TrimLeft(fields[j], " ")
		}
		if strings.ContainsFunc(strings.Join(fields, ""), isBlank) {
			problems = append(problems, "blanks or invisible characters, at which clients lose entries")
		}
		if problems != nil {
			findings = append(findings, clusterreach.Finding{
				Severity: clusterreach.Warning,
				Code:     "no-proxy-separator",
				Message:  v.name + " has " + strings.Join(problems, ", and "),
				Fix:      "put a comma between entries, and nothing else",
			})
		}
	}
	return findings
}

// hostLikeTLDs are the top-level domains of three letters or more that people
// also use as host names. Every name of two letters may be a country's.
const hostLikeTLDs = " app art aws azure best bar biz blog box build business cafe center cloud club codes com company " +
	"computer data design dev digital direct download edu email farm foo fun games global google gov group guru home " +
	"host hosting info int link live media mil mobile name net network new news ninja one online org page play plus pro " +
	"prod pub run search security services shop site software solutions space store stream studio systems team tech " +
	"tools top training web website wiki work works world xyz zone "

// auditShortNames warns of hosts whose entry also matches a part of the internet.
func auditShortNames(list List, needs []need) clusterreach.Findings {
	candidates := slices.Clone(list)
	for _, n := range needs {
		candidates = append(candidates, n.name)
	}
	var short []string
	for _, name := range Merge(candidates) {
		name = strings.ToLower(name)
		country := len(name) == 2 && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz") == ""
		if country || name != "" && strings.Contains(hostLikeTLDs, " "+name+" ") {
			short = append(short, name)
		}
	}
	if short == nil {
		return nil
	}
	return clusterreach.Findings{{
		Severity: clusterreach.Warning,
		Code:     "no-proxy-too-wide",
		Message:  fmt.Sprintf("an entry covers its subdomains too, so %s also sends outside names such as go.%s direct", some(short, ", "), short[0]),
		Fix:      "give the host a longer name, or list its full name",
	}}
}
