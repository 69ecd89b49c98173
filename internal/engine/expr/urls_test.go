package expr

import (
	"fmt"
	"testing"
)

func TestPartsOfTheURLsThatLogsHold(t *testing.T) {
	for url, want := range map[string][3]string{
		"https://Ada:p%@Example.COM:8443/a/B%20c?q=1#q=2": {"'example.com'", "'/a/B%20c'", "'1'"},
		"http://[2001:db8::1]:80?q=a+b%2Bc&q=2":           {"'2001:db8::1'", "'/'", "'a b+c'"},
		"android-app://com.example.mail/":                 {"'com.example.mail'", "'/'", "NULL"},
		" www.example.com/a?qq=1&q ":                      {"'www.example.com'", "'/a'", "''"},
		"example.com:443":                                 {"'example.com'", "'/'", "NULL"},
		"192.0.2.1:80/a:b":                                {"'192.0.2.1'", "'/a:b'", "NULL"},
		"http://example.com/100%?x=%zz&q=50%+off%2":       {"'example.com'", "'/100%'", "'50% off%2'"},
		"http://bad host/a":                               {"NULL", "'/a'", "NULL"},
		"/go/http://a.example?q=http://b.example/?c=d":    {"NULL", "'/go/http://a.example'", "'http://b.example/?c=d'"},
		"//xmlrpc.php?%71=caf%C3%A9":                      {"NULL", "'//xmlrpc.php'", "'café'"},
		"/a?q=caf%E9":                                     {"NULL", "'/a'", "'caf%E9'"},
		"/a#b?q=1":                                        {"NULL", "'/a'", "NULL"},
		"../a?Q=1":                                        {"NULL", "'../a'", "NULL"},
		"file:///etc/hosts":                               {"NULL", "'/etc/hosts'", "NULL"},
		"mailto:ada@example.com":                          {"NULL", "'ada@example.com'", "NULL"},
		"?q=1":                                            {"NULL", "NULL", "'1'"},
		"*":                                               {"NULL", "'*'", "NULL"},
		"-":                                               {"NULL", "NULL", "NULL"},
		"":                                                {"NULL", "NULL", "NULL"},
	} {
		for i, call := range []string{"url_host('%s')", "url_path('%s')", "url_query('%s', 'q')"} {
			written := fmt.Sprintf(call, url)
			if got, want := outcome(t, written), outcome(t, want[i]+"::TEXT"); got != want {
				t.Errorf("%s = %s, want %s", written, got, want)
			}
		}
	}
}
