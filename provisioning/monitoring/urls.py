from django.urls import path

from provisioning.monitoring import views

urlpatterns = [
    path("readyz", views.readyz),
    path("metrics", views.Metrics.as_view()),
]
