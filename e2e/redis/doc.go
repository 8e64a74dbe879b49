// Package redis tests real weir processes that share nothing but a real Redis.
package redis
