package config

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/usagi-mq/usagi/internal/base/textfile"
)

func TestAFileGivesTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "# café\nheartbeat = 30\ndefault_user = zoë\ndefault_pass = 'a b'\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		must(t, err)
		return text
	}
	want := loadText(t, clean)
	same(t, want.Seed, Seed{User: "zoë", Password: "a b"})
	saved := []string{"\ufeff" + clean, utf16(unicode.LittleEndian), utf16(unicode.BigEndian), strings.TrimSpace(clean), clean + clean, clean + "\ufeff" + clean}
	for _, change := range [][2]string{
		{"\n", "\r\n"}, {"\n", "\r"}, {"\n", " \t\n\n  "}, {"\n", " # why\n"}, {"\n", "\u200b\n"}, {" = ", "="}, {" = ", "\t=\t"}, {" = ", "\u00a0=\u00a0"},
		{"30", "'30'"}, {"30", `"30"`}, {"30", "30#why"}, {"zoë", `"zoë"`}, {"'a b'", "a b"}, {"é", "\xe9"},
	} {
		saved = append(saved, strings.ReplaceAll(clean, change[0], change[1]))
	}
	for _, text := range saved {
		same(t, loadText(t, text), want)
	}
}

func TestWhatIsAmbiguousOrMalformedNamesItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"default_pass = s3cret#1":                            "single quotes",
		"default_pass = #s3cret":                             "single quotes",
		`default_pass = "s3cret"`:                            "RabbitMQ takes double quotes as part",
		"default_pass = ‘s3cret’":                            "typographic quote",
		"default_pass = 's3cret":                             "closing '",
		"default_pass = 'it's s3cret'":                       "more after the closing",
		"default_pass = s3cret\xe9":                          "not UTF-8",
		"default_pass s3cret":                                "no =",
		"default_pass: s3cret==":                             "not a key",
		"default_pass =":                                     "no value",
		"default_pass = a$(s3cret)":                          "not set",
		"default_pass = $(<s3cret)":                          "no such file",
		"default_pass = $(default_pass)":                     "lead back",
		"default\u2011pass = s3cret":                         "U+2011",
		"; a comment":                                        "begins with #",
		`[{rabbit, [{default_pass, <<"s3cret">>}]}].`:        "Erlang terms",
		"default_pass = " + strings.Repeat("s3cret", 10_000): "longer than",
	} {
		site{mainFile: text}.refused(t, mainFile+":1: ", cause)
	}
	site{mainFile: "h\x00e\x00"}.refused(t, "UTF-16")
	site{mainFile: strings.Repeat("#\n", 1<<20)}.refused(t, "larger than 1 MiB")
}

func TestSubstitution(t *testing.T) {
	c := site{
		mainFile:            "default_user = $(WHO)-$(cluster_name)\ncluster_name = $(WHERE)\ndefault_pass = $(<password)\ndefault_vhost = $(ODD)",
		"rabbitmq/password": "s3#cret\r\n", "$WHO": "ada", "rabbitmq/rabbitmq-env.conf": "WHERE=shop", "$ODD": "'$(WHO)#'",
	}.load(t, Flags{})
	same(t, c.Seed, Seed{User: "ada-shop", Password: "s3#cret", Vhost: "'$(WHO)#'"})
	same(t, noticed(c), []string(nil))
}

func FuzzSettings(f *testing.F) {
	for _, seed := range []string{
		"listeners.ssl.1 = ::1:1\nssl_options.ciphers.1 = 'x' # y", "a\\.b = $(a\\.b)", "management.listener.ssl = true", "log.file = \"x\"",
		"A=${B:-'c'}; export D=\"$A\"", `-rabbit ssl_options [{ciphers,[{a,b}]}] tcp_listeners [{{1,2,3,4},5}] default_users [{"a",[{tags,[b]}]}] disk_free_limit {absolute,1}`, "disk_free_limit.absolute = 1.5 GB",
		"A=ab B=${A@Q}${A:1:-1}${A/a/b}${#A}${!A}${A^^}$((1<<2))", "A=${!B*}${C@P}${C@a}${C[@]}~ D=$'\\n' E=@(a)", "A=${B@K}", "A=${B@k}", "A=${B:=c}", "A=$((B=1))", "A=${#@}${@:1}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "/") || strings.Contains(text, "..") {
			t.Skip("it might name a file of this machine")
		}
		d := newDraft(Machine{Getenv: func(string) string { return "" }})
		_ = d.env.assign("f", text)
		d.addTerms(d.readArguments(entry{where: "f", value: text}))
		entries, err := parse("f", textfile.UnixLineEnds(text))
		if err != nil {
			d.fail(err)
		}
		for i, e := range entries {
			d.entries[e.key] = numbered{e, "f", i}
			// Whatever was read can be written plainly, and is then read the same.
			if e.key != include && !strings.Contains(e.value, "'") {
				again, err := parse("f", e.key+" = '"+e.value+"'")
				if err != nil || len(again) != 1 || again[0].key != e.key || again[0].value != e.value {
					t.Errorf("%+v is read back as %+v, %v", e, again, err)
				}
			}
		}
		d.applyEntries()
		if len(d.errs) == 0 {
			d.finish(Machine{Getenv: d.env.process}, Flags{})
		}
		for _, err := range d.errs {
			if !strings.HasPrefix(err.Error(), "f:") {
				t.Errorf("an error has no place: %v", err)
			}
		}
	})
}
