// Prices, which the API gives in their currency's smallest unit.

/** How many decimals the currency has: 2 for EUR, 0 for JPY. @param {string} currency */
export function decimals(currency) {
  return new Intl.NumberFormat("en", { style: "currency", currency }).resolvedOptions().maximumFractionDigits ?? 2;
}

/**
 * Such as `¥9.50`, `€12` or `CA$3`.
 * @param {number} amount
 * @param {string} currency
 * @param {string} language
 */
export function money(amount, currency, language) {
  const unit = 10 ** decimals(currency);
  const currencyDisplay = currency === "CNY" ? "narrowSymbol" : "symbol";
  const digits = amount % unit === 0 ? { minimumFractionDigits: 0 } : {};
  return new Intl.NumberFormat(language, { style: "currency", currency, currencyDisplay, ...digits }).format(amount / unit);
}
