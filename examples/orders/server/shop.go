package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

//go:embed orders.json
var sampleOrdersJSON []byte

type item struct {
	SKU      string `json:"sku"`
	Name     string `json:"name"`
	Price    string `json:"price"`
	Problem  string `json:"problem,omitempty"`
	Refunded bool   `json:"refunded,omitempty"`
}

type order struct {
	Number   int    `json:"order"`
	Customer int    `json:"customer"`
	Date     string `json:"date"`
	Status   string `json:"status"`
	Items    []item `json:"items"`
}

// orderRecord is a sample order. Its date is relative, so that "last month" always has orders.
type orderRecord struct {
	order
	MonthsAgo int `json:"monthsAgo"`
	Day       int `json:"day"`
}

// copyOrder copies the order, for use after the lock is released.
func (r *orderRecord) copyOrder() order {
	copied := r.order
	copied.Items = slices.Clone(copied.Items)
	return copied
}

type shop struct {
	mu      sync.Mutex // guards each item's Refunded
	records []*orderRecord
}

func newShop(today time.Time) (*shop, error) {
	sampleShop := new(shop)
	if err := json.Unmarshal(sampleOrdersJSON, &sampleShop.records); err != nil {
		return nil, fmt.Errorf("orders.json: %w", err)
	}
	for _, record := range sampleShop.records {
		month := today.Month() - time.Month(record.MonthsAgo)
		record.Date = time.Date(today.Year(), month, record.Day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
	}
	return sampleShop, nil
}

type listArgs struct {
	Customer int    `json:"customer"`
	Period   string `json:"period"`
}

type orderList struct {
	Orders []order `json:"orders"`
}

// listOrders takes a named period, since small models are poor at date arithmetic.
func (s *shop) listOrders(args listArgs) (orderList, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.ContainsFunc(s.records, func(record *orderRecord) bool { return record.Customer == args.Customer }) {
		return orderList{}, fmt.Errorf("there is no customer %d; ask for the right number", args.Customer)
	}
	monthsAgo, filterByMonth := map[string]int{"this_month": 0, "last_month": 1}[args.Period]
	result := orderList{Orders: []order{}}
	for _, record := range s.records {
		if record.Customer == args.Customer && (!filterByMonth || record.MonthsAgo == monthsAgo) {
			result.Orders = append(result.Orders, record.copyOrder())
		}
	}
	return result, nil
}

type getArgs struct {
	Order int `json:"order"`
}

func (s *shop) getOrder(args getArgs) (order, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	record, err := s.findOrder(args.Order)
	if err != nil {
		return order{}, err
	}
	return record.copyOrder(), nil
}

type refundArgs struct {
	Order  int    `json:"order"`
	SKU    string `json:"sku"`
	Reason string `json:"reason"`
}

type receipt struct {
	Order    int    `json:"order"`
	Refunded string `json:"refunded"`
	Amount   string `json:"amount"`
	Reason   string `json:"reason,omitempty"`
}

func (s *shop) refundItem(args refundArgs) (receipt, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	record, err := s.findOrder(args.Order)
	if err != nil {
		return receipt{}, err
	}
	if record.Status != "delivered" {
		return receipt{}, fmt.Errorf("order %d is not delivered yet, so it cannot be refunded", record.Number)
	}
	var skus []string
	for i, orderItem := range record.Items {
		if !strings.EqualFold(orderItem.SKU, args.SKU) {
			skus = append(skus, orderItem.SKU)
			continue
		}
		if orderItem.Refunded {
			return receipt{}, fmt.Errorf("%s in order %d is already refunded", orderItem.SKU, record.Number)
		}
		record.Items[i].Refunded = true
		return receipt{Order: record.Number, Refunded: orderItem.Name, Amount: orderItem.Price, Reason: args.Reason}, nil
	}
	return receipt{}, fmt.Errorf("order %d has no sku %q; use one of %s", record.Number, args.SKU, strings.Join(skus, ", "))
}

func (s *shop) findOrder(number int) (*orderRecord, error) {
	for _, record := range s.records {
		if record.Number == number {
			return record, nil
		}
	}
	return nil, fmt.Errorf("there is no order %d; use list_orders to find the number", number)
}
