from rest_framework.pagination import CursorPagination


class ByName(CursorPagination):
    ordering = "name"
    page_size = 100
    page_size_query_param = "limit"
    max_page_size = 1000


class NewestFirst(ByName):
    ordering = "-id"
