package config

import "testing"

func TestAnAdvertisedAddressIsOneThatClientsCanReach(t *testing.T) {
	for given, want := range map[string]string{
		"broker.example.com": "broker.example.com:", "broker:19092": "broker:19092", "10.0.0.1": "10.0.0.1:", "::1": "[::1]:", "[::1]:9092": "[::1]:9092",
		"9092": "", ":9092": "", "0.0.0.0:9092": "", "broker:0": "", "broker:http": "", "PLAINTEXT://broker:9092": "", "a,b": "",
	} {
		if got, err := advertised(given); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %q, %v, want %q", given, got, err, want)
		}
	}
}
