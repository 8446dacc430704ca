package vstd

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"unicode"
)

// A Decimal is a number that is not negative, in any spelling that Python's Decimal reads.
type Decimal string

func (d Decimal) check() error {
	if _, _, ok := d.split(); !ok {
		return fmt.Errorf("%.64q is not a finite decimal from 0 up", d)
	}
	return nil
}

// split returns the number as digits × 10^exponent.
func (d Decimal) split() (digits string, exponent int64, ok bool) {
	mantissa, power, scaled := strings.Cut(strings.Map(plainNumeral, strings.TrimSpace(string(d))), "e")
	if scaled {
		var err error
		if exponent, err = strconv.ParseInt(power, 10, 61); err != nil {
			return "", 0, false
		}
	}
	mantissa, negative := strings.CutPrefix(mantissa, "-")
	if !negative {
		mantissa = strings.TrimPrefix(mantissa, "+")
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits = whole + fraction
	ok = digits != "" && strings.Trim(digits, "0123456789") == "" && (!negative || strings.Trim(digits, "0") == "")
	return digits, exponent - int64(len(fraction)), ok
}

// plainNumeral drops underscores and turns the digits of every script into ASCII.
func plainNumeral(r rune) rune {
	switch {
	case r == '_':
		return -1
	case r == 'E':
		return 'e'
	case r > unicode.MaxASCII && unicode.IsDigit(r):
		zero := r // Unicode encodes digits in runs of whole sets of ten.
		for unicode.IsDigit(zero - 1) {
			zero--
		}
		return '0' + (r-zero)%10
	}
	return r
}

// maxDigits bounds the numbers that are added, on each side of the point.
const maxDigits = 400

// An amount is an exact decimal.
type amount struct {
	units  big.Int
	places int // Digits after the point.
}

func (d Decimal) amount() (a *amount, ok bool) {
	digits, exponent, ok := d.split()
	if !ok || exponent < -maxDigits || exponent+int64(len(digits)) > maxDigits {
		return nil, false
	}
	a = &amount{places: max(0, -int(exponent))}
	_, ok = a.units.SetString(digits+strings.Repeat("0", max(0, int(exponent))), 10)
	return a, ok
}

// in returns the amount in units of 10^-places, which are no larger than its own.
func (a *amount) in(places int) *big.Int {
	if places == a.places {
		return &a.units
	}
	scale := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(places-a.places)), nil)
	return scale.Mul(scale, &a.units)
}

func (a *amount) add(other *amount) {
	places := max(a.places, other.places)
	a.units.Add(a.in(places), other.in(places))
	a.places = places
}

func (a *amount) decimal() Decimal {
	digits := fmt.Sprintf("%0*d", a.places+1, &a.units)
	point := len(digits) - a.places
	return Decimal(strings.TrimSuffix(digits[:point]+"."+digits[point:], "."))
}
