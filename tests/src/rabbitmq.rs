//! A running RabbitMQ.
