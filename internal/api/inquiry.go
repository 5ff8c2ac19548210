package api

// inquiryRoutes answer "what is wrong?" and "where did my message go?".
var inquiryRoutes = []route{}
