package routing

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// crowd is the bindings of a busy exchange, among which the one that was meant must come first.
var crowd = strings.Fields(`billing.# audit.# log.* *.error #.failed a.# order.created order.cancelled order.shipped order.*.refunded
	orders.archive.# user.created user.deleted user.password.reset payment.captured payment.*.declined invoice.sent invoice.paid.eu
	inventory.low_stock shipment.label-printed emailQueued sensor.*.temperature sensor.*.humidity category.updated eu.west.deploy.started
	v1.search.indexed v2.search.indexed HTTPRequest.logged заказ.создан kern.critical notification.sms.#`)

func nearest(bindings []string, key string) string {
	measure := keyDistance(key, nil)
	return slices.MinFunc(bindings, func(a, b string) int { return measure(a, nil) - measure(b, nil) })
}

func TestTheBindingThatWasMeantIsNearest(t *testing.T) {
	for meant, keys := range map[string]string{
		"order.created":          "order_created order-created orderCreated OrderCreated ORDER_CREATED ordercreated orders.created created.order order.craeted order.created. oder.create order:created order.created.v2 shop.order.created",
		"order.cancelled":        "order.canceled order.cancel cancelled_orders",
		"order.*.refunded":       "order.refunded order_42_refunded Order.eu.Refunded order.eu.de.refunded",
		"user.password.reset":    "user.passwordReset user.reset.password password.reset users.password_reset reset.password.user",
		"payment.*.declined":     "payments.visa.declined payment.declined.visa",
		"inventory.low_stock":    "inventory.low.stock inventory.lowstock inventory.lowStock inv.low_stock",
		"shipment.label-printed": "shipment.label_printed shipments.labelPrinted",
		"emailQueued":            "email.queued email_queued emailqueued",
		"sensor.*.temperature":   "sensor.12.temp sensors.kitchen.temprature sensor/7/temperature",
		"category.updated":       "categories.updated category.update",
		"eu.west.deploy.started": "deploy.started.eu.west eu-west.deploy.started",
		"v2.search.indexed":      "v2.search.index V2_SEARCH_INDEXED",
		"HTTPRequest.logged":     "http.request.logged httprequest.logged",
		"заказ.создан":           "Заказ_создан заказы.создан",
		"billing.#":              "biling.run.monthly Billing billing_run",
		"#.failed":               "job.export.faild job_failed",
		"*.error":                "db.errors app.db.error",
		"notification.sms.#":     "notifications.sms.sent.uk sms.notification",
	} {
		for key := range strings.FieldsSeq(keys) {
			if got := nearest(crowd, key); got != meant {
				t.Errorf("the nearest to %s is %s, not %s", key, got, meant)
			}
		}
	}
}

// The keys are made by rule, of words that play no part in the table above, and are up to 255 bytes long.
func TestAnyMistakeLeadsBackToItsBinding(t *testing.T) {
	vocabulary := strings.Fields(`account basket carrier device export flight gateway hotel import journal kiosk ledger member network
		offer parcel quota refund seat ticket upload voucher wallet yard zone opened closed moved locked queued synced expired`)
	mistakes := []func(words []string, at int) string{
		func(w []string, _ int) string { return strings.Join(w, "_") },
		func(w []string, _ int) string { return strings.ToUpper(strings.Join(w, "-")) },
		func(w []string, _ int) string { return strings.Join(w, ".") + "." },
		func(w []string, at int) string { return strings.Join(w[:at], ".") + strings.Join(w[at:], ".") },
		func(w []string, at int) string {
			return strings.Join(w[:at], ".") + strings.ToUpper(w[at][:1]) + strings.Join(w[at:], ".")[1:]
		},
		func(w []string, at int) string { return strings.Join(slices.Replace(w, at, at+1, w[at]+"s"), ".") },
		func(w []string, at int) string {
			return strings.Join(slices.Replace(w, at, at+1, w[at][:1]+w[at][2:]), ".")
		},
		func(w []string, at int) string {
			return strings.Join(slices.Replace(w, at-1, at+1, w[at], w[at-1]), ".")
		},
	}
	random := rand.New(rand.NewPCG(1, 2))
	var bindings []string
	seen := map[string]bool{}
	for len(bindings) < 200 {
		random.Shuffle(len(vocabulary), func(i, j int) { vocabulary[i], vocabulary[j] = vocabulary[j], vocabulary[i] })
		chosen := vocabulary[:[]int{2, 2, 3, 3, 4, 5, 30}[random.IntN(7)]]
		if set := fmt.Sprint(slices.Sorted(slices.Values(chosen))); !seen[set] {
			seen[set], bindings = true, append(bindings, strings.Join(chosen, "."))
		}
	}
	for n, meant := range bindings {
		parts := words(meant)
		key := mistakes[n%len(mistakes)](parts, 1+random.IntN(len(parts)-1))
		if got := nearest(bindings, key); got != meant {
			t.Errorf("the nearest to %s is %s, not %s", key, got, meant)
		}
	}
}

// BenchmarkRuler measures one key against 10,000 bindings.
func BenchmarkRuler(b *testing.B) {
	for _, shape := range []struct {
		name           string
		words, letters int
	}{{"usual", 3, 7}, {"many words", 128, 1}, {"long", 28, 8}, {"one word", 1, 255}} {
		random := rand.New(rand.NewPCG(1, 2))
		keys := make([]string, 10_001)
		for i := range keys {
			key := []byte(strings.Repeat(strings.Repeat("x", shape.letters)+".", shape.words))
			for at := range key {
				if key[at] == 'x' {
					key[at] = byte('a' + random.IntN(26))
				}
			}
			keys[i] = string(key[:len(key)-1])
		}
		b.Run(shape.name, func(b *testing.B) {
			for b.Loop() {
				measure := keyDistance(keys[0], nil)
				for _, bound := range keys[1:] {
					measure(bound, nil)
				}
			}
		})
	}
}
